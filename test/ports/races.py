"""Shows that a quiet run under ThreadSanitizer means something."""
from support import Skip


def test_a_race_with_the_library_is_reported(opaline):
    if "-fsanitize=thread" not in opaline.build_flags:
        raise Skip("it needs the build of contrib/check-threads")
    program = opaline.compile("test/programs/race.c", flags="-pthread")
    opaline.run("mpirun -n 1", program).expect(66, "ThreadSanitizer: data race", "global 'buffer'")
