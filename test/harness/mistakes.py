"""The program of mistakes, and the lines that it marks."""
from support import ROOT

SOURCE = "test/programs/mistakes.c"


def build(opaline, flags=""):
    return opaline.compile(SOURCE, flags=f"-O0 -pthread -w {flags}")


def places(name, source=SOURCE):
    path = ROOT / source
    lines = path.read_text().splitlines()
    found = [f"{path.name}:{number}" for number, line in enumerate(lines, 1) if line.endswith(f"/* {name} */")]
    assert found, name
    return found
