import unittest
from argparse import Namespace
from pathlib import Path
from xml.etree import ElementTree

from . import report, rounds
from .targets import (
    BEST,
    COPIERS,
    FLOOR,
    FRESH,
    GIVEN,
    GIVEN_SIZES,
    ICEORYX,
    MEDIA,
    MIB,
    OTHER_BUILD,
    OWN_FASTEST,
    OWN_SMALL,
    PINGPONG,
    POSTED,
    STREAM,
    TARGETS,
    TESTS,
    UCX,
    WORKS,
    Cell,
    Line,
    Results,
    Verdict,
)

SMALL_SHM, SMALL_TCP = Cell("shm", POSTED, PINGPONG, 64), Cell("tcp", FRESH, PINGPONG, 64)
LARGE_SHM, GIVEN_SHM = Cell("shm", FRESH, STREAM, 64 * MIB), Cell("shm", GIVEN, PINGPONG, 64)


def lines(cell: Cell, figures: dict[str, list[float]]) -> list[Line]:
    where = {"round": 1, "medium": cell.medium, "work": cell.work, "test": cell.test, "bytes": cell.size}
    return [
        {**where, "peer": name, cell.figure: value, "rtt_p99_us": 2 * value}
        for name, values in figures.items()
        for value in values
    ]


def judge(run: list[Line], cell: Cell, against: tuple[str, ...]) -> Verdict:
    return Results(run).judge(next(t for t in TARGETS if (t.cell, t.against) == (cell, against)))


def options(**changes: object) -> Namespace:
    defaults: dict[str, object] = {"all": False, "every_cell": False, "against": None, "peers": [], "without": []}
    defaults.update(sizes=[], media=MEDIA, works=WORKS, tests=TESTS)
    return Namespace(**(defaults | changes))


class RatioTest(unittest.TestCase):
    def test_a_round_trip_faces_the_lowest_median_of_a_real_peer(self) -> None:
        peers: dict[str, list[float]] = {"ucx-tcp": [10, 10, 90], "grpc": [1, 20, 20], "limit-tcp": [2]}
        for ours, ratio, result in ((5, 0.5, "met"), (10, 1, "met"), (11, 1.1, "missed")):
            verdict = judge(lines(SMALL_TCP, {**peers, "tensorferry-tcp": [0.1, ours, 99]}), SMALL_TCP, BEST)
            self.assertEqual((verdict.rival, verdict.ratio, verdict.result), ("ucx-tcp", ratio, result))

    def test_a_fresh_stream_faces_three_rivals_that_did_the_same_work(self) -> None:
        run = lines(LARGE_SHM, {"ucx-shm": [40], "tensorpipe-shm": [50], "iceoryx": [100], "limit-no-copy": [110]})
        run += lines(LARGE_SHM, {"tensorferry-shm": [89]})
        run += lines(LARGE_SHM._replace(work=POSTED), {"ucx-shm": [900]})
        run += lines(LARGE_SHM._replace(medium="tcp"), {"ucx-tcp": [800]})
        verdicts = [judge(run, LARGE_SHM, against) for against in (FLOOR, COPIERS, ICEORYX)]
        self.assertEqual(
            [(verdict.rival, verdict.result) for verdict in verdicts],
            [("limit-no-copy", "met"), ("tensorpipe-shm", "met"), ("iceoryx", "missed")],
        )

    def test_given_round_trips_face_each_other_and_the_smallest(self) -> None:
        run: list[Line] = []
        for size, time in zip((64, *GIVEN_SIZES), (2, 5, 4, 6, 6.1), strict=True):
            run += lines(GIVEN_SHM._replace(size=size), {"tensorferry-shm": [time]})
        for against in (OWN_FASTEST, OWN_SMALL):
            results = [judge(run, GIVEN_SHM._replace(size=size), against).result for size in GIVEN_SIZES]
            self.assertEqual(results, ["met", "met", "met", "missed"])
        self.assertEqual(judge(run[:2], GIVEN_SHM._replace(size=MIB), OWN_FASTEST).result, "not measured")

    def test_the_loop_faces_ucx_and_the_default_dispatcher_another_build(self) -> None:
        run = lines(SMALL_SHM, {"tensorferry-shm": [1], "ucx-shm": [0.5], "tensorferry-shm-default-dispatcher": [12]})
        self.assertEqual(judge(run, SMALL_SHM, OTHER_BUILD).result, "not measured")
        run += lines(SMALL_SHM, {"other-build-shm-default-dispatcher": [20]})
        loop, default = judge(run, SMALL_SHM, UCX), judge(run, SMALL_SHM, OTHER_BUILD)
        self.assertEqual((loop.ratio, loop.result, default.ratio, default.result), (2, "met", 0.6, "missed"))

    def test_a_failed_peer_meets_no_target_and_is_reported(self) -> None:
        run = lines(SMALL_TCP, {"tensorferry-tcp": [1]})
        run.append({**run[0], "peer": "grpc", "failure": "exit 1"})
        self.assertEqual(judge(run, SMALL_TCP, BEST).result, "not measured")
        self.assertIn("Failed in round 1: grpc", report.markdown(run))

    def test_the_table_and_the_chart_show_the_ratio(self) -> None:
        run = lines(SMALL_TCP, {"tensorferry-tcp": [5], "a<b": [10]})
        self.assertIn("| tcp fresh round trip, 64 B | 5 µs | a<b | 10 µs | 0.5 | ≤ 1 | met |", report.markdown(run))
        self.assertIn("2 × a<b, met", ElementTree.fromstring(report.chart(run)).itertext())

    def test_a_cell_with_no_target_is_reported_against_its_best_peer(self) -> None:
        run = lines(SMALL_TCP._replace(work=GIVEN), {"tensorferry-tcp": [5], "grpc": [10]})
        self.assertIn("| tcp given round trip, 64 B | 5 µs | grpc | 10 µs | 0.5 |  | reported |", report.markdown(run))


class ScheduleTest(unittest.TestCase):
    def runners(self, cell: Cell, first_round: list[Line], **changes: object) -> set[str]:
        peers = dict.fromkeys(("ucx-tcp", "tensorpipe-tcp", "grpc", "limit-tcp"), "tcp")
        peers |= dict.fromkeys(("ucx-shm", "tensorpipe-shm", "iceoryx", "ray", "limit-no-copy", "limit-shm"), "shm")
        return {turn.name for turn in rounds.schedule([cell], peers, options(**changes), Results(first_round))}

    def test_only_the_targets_cells_run_unless_every_one_is_asked_for(self) -> None:
        self.assertEqual(set(rounds.cells(options())), {target.cell for target in TARGETS})
        self.assertEqual(rounds.cells(options(media=["shm"], sizes=[64 * MIB], works=[FRESH])), [LARGE_SHM])
        self.assertEqual(len(rounds.cells(options(every_cell=True, works=[GIVEN]))), 16)

    def test_later_rounds_drop_the_peers_that_were_far_behind(self) -> None:
        run = lines(SMALL_TCP, {"ucx-tcp": [10], "tensorpipe-tcp": [15], "grpc": [16], "limit-tcp": [1]})
        kept = {"ucx-tcp", "tensorpipe-tcp", "tensorferry-tcp"}
        self.assertEqual(self.runners(SMALL_TCP, run), kept)
        self.assertEqual(self.runners(SMALL_TCP, run, all=True), kept | {"grpc"})
        self.assertEqual(self.runners(SMALL_TCP, []), kept | {"grpc"})
        self.assertEqual(self.runners(SMALL_TCP, [], without=["grpc"]), kept)

    def test_each_target_keeps_its_own_best_rival(self) -> None:
        run = lines(LARGE_SHM, {"iceoryx": [100], "limit-no-copy": [200], "ucx-shm": [30], "tensorpipe-shm": [19]})
        kept = {"iceoryx", "limit-no-copy", "ucx-shm", "tensorferry-shm"}
        self.assertEqual(self.runners(LARGE_SHM, run), kept)
        self.assertEqual(self.runners(LARGE_SHM, [], every_cell=True), kept | {"tensorpipe-shm", "ray"})

    def test_another_build_runs_only_if_it_is_named(self) -> None:
        usual = {"ucx-shm", "tensorferry-shm", "tensorferry-shm-default-dispatcher"}
        self.assertEqual(self.runners(SMALL_SHM, []), usual)
        self.assertEqual(self.runners(SMALL_SHM, [], against=Path()), usual | {"other-build-shm-default-dispatcher"})
