"""What the transport interface promises beyond what MPI shows."""
from internals import compile_with_internals
from support import Skip


def test_the_framework_checks_and_pairs_modules(opaline):
    program = compile_with_internals(opaline, "test/programs/btl_interface.c")
    for name in ("a_module_that_breaks_a_rule_is_refused", "rails_are_paired_one_to_one"):
        opaline.run("mpirun -n 1 --mca btl self", program, name).expect(0)


def test_the_timed_choice_follows_the_faster_method(opaline):
    program = compile_with_internals(opaline, "test/programs/cma_choice.c")
    opaline.run("mpirun -n 1", program, "the_choice_follows_a_machine_that_changes").expect(0)


def test_cma_gets_and_puts(opaline):
    if not opaline.linux_calls:
        raise Skip("this build has no CMA")
    program = compile_with_internals(opaline, "test/programs/btl_interface.c")
    for method, logged in [("auto", "a stream"), ("halves", "a cooperative copy"), ("packets", "a stream"),
                           ("read", "a read")]:
        launch = f"mpirun -n 2 --mca btl_base_verbose trace --mca pml_ob1_long_way {method}"
        result = opaline.run(launch, program, "a_get_needs_no_owner_and_its_request_ends_with_the_registration")
        if "cma does not reach" in result.err:
            raise Skip("this system forbids CMA")
        result.expect(0, "btl: cma reaches the memory of rank 0",
                      f"btl: cma gets {3 << 20} bytes from rank 0 by {logged}\n")
        opaline.run(launch, program, "puts_and_gets_agree_with_a_model").expect(0)
        opaline.run(launch, program, "the_owner_streams_what_the_kernel_refuses").expect(0)
