import unittest

from .python_targets import GIVEN, HOST, OURS, PLAIN, TCP, table
from .targets import MIB, PINGPONG, Cell, Line, Results
from .test_comparison import lines

PYTHON, JVM = OURS


def run(medium: str, work: str, size: int, figures: dict[str, list[float]]) -> list[Line]:
    return lines(Cell(medium, work, PINGPONG, size), figures)


def rows(measured: list[Line]) -> list[list[str]]:
    """Each one's far end, rival, ratio and result."""
    return [[text.strip("| ").split(" | ")[i] for i in (1, 3, 5, 7)] for text in table(Results(measured))[2:]]


class PythonTargetsTest(unittest.TestCase):
    def test_each_far_end_is_judged_by_its_ratio_of_medians(self) -> None:
        measured = run(HOST, PLAIN, 64, {PYTHON: [1, 60, 900], JVM: [61], "pyzmq": [90, 100, 101]})
        self.assertEqual(rows(measured), [["Python", "pyzmq", "0.6", "met"], ["JVM", "pyzmq", "0.61", "**missed**"]])

    def test_tcp_faces_the_best_peer_and_shows_that_some_did_not_run(self) -> None:
        measured = run(TCP, PLAIN, MIB, {PYTHON: [50], "pyzmq": [100], "gloo": [40]})
        self.assertEqual(rows(measured), [["Python", "gloo (of 2 of the 4)", "1.25", "**missed**"]])

    def test_a_slow_small_shareable_array_does_not_ease_the_target(self) -> None:
        measured = run(HOST, PLAIN, 64, {JVM: [10]}) + run(HOST, GIVEN, 64, {JVM: [20]})
        measured += run(HOST, GIVEN, MIB, {JVM: [30]})
        self.assertEqual(rows(measured), [["JVM", "own plain 64 B", "3", "**missed**"]])
