import unittest
from argparse import Namespace
from xml.etree import ElementTree

from . import report
from .rounds import contestants
from .targets import ARTERY, BEST, MIB, OWN_LOOP, OWN_P50, PINGPONG, STREAM, TARGETS, Cell, Line, Results, Verdict

SMALL_SHM, SMALL_TCP = Cell(PINGPONG, 64, "shm"), Cell(PINGPONG, 64, "tcp")
LARGE_SHM = Cell(STREAM, 64 * MIB, "shm")


def lines(cell: Cell, figures: dict[str, list[float]], tail: float = 2) -> list[Line]:
    where = {"round": 1, "medium": cell.medium, "test": cell.test, "bytes": cell.size}
    return [
        {**where, "peer": name, cell.figure: value, "rtt_p99_us": tail * value}
        for name, values in figures.items()
        for value in values
    ]


def judge(run: list[Line], cell: Cell, against: str) -> Verdict:
    return Results(run).judge(next(t for t in TARGETS if (t.cell, t.against) == (cell, against)))


class RatioTest(unittest.TestCase):
    def test_a_round_trip_faces_the_lowest_median_of_a_real_peer(self) -> None:
        peers: dict[str, list[float]] = {"ucx-tcp": [10, 10, 90], "grpc": [1, 20, 20], "limit-tcp": [2]}
        for ours, ratio, result in ((5, 0.5, "met"), (10, 1, "met"), (11, 1.1, "missed")):
            verdict = judge(lines(SMALL_TCP, {**peers, "tensorferry-tcp": [0.1, ours, 99]}), SMALL_TCP, BEST)
            self.assertEqual((verdict.rival, verdict.ratio, verdict.result), ("ucx-tcp", ratio, result))

    def test_a_stream_faces_the_highest_rate_of_its_own_medium(self) -> None:
        peers = lines(LARGE_SHM, {"ucx-shm": [100], "aeron-ipc": [50], "limit-memcpy": [900]})
        peers += lines(LARGE_SHM._replace(medium="tcp"), {"grpc": [800]})
        for ours, result in ((114, "missed"), (115, "met"), (200, "met")):
            verdict = judge(peers + lines(LARGE_SHM, {"tensorferry-shm": [ours]}), LARGE_SHM, BEST)
            self.assertEqual((verdict.rival, verdict.ratio, verdict.result), ("ucx-shm", ours / 100, result))

    def test_small_shm_messages_face_tensorpipe_and_report_ucx(self) -> None:
        run = lines(SMALL_SHM, {"tensorferry-shm": [1], "ucx-shm": [0.25], "tensorpipe-a": [40], "tensorpipe-b": [20]})
        tensorpipe, ucx = judge(run, SMALL_SHM, "tensorpipe"), judge(run, SMALL_SHM, "ucx")
        self.assertEqual((tensorpipe.ratio, tensorpipe.result, ucx.ratio, ucx.result), (0.05, "met", 4, "reported"))

    def test_the_default_dispatcher_faces_artery_and_our_loop(self) -> None:
        run = lines(SMALL_SHM, {"tensorferry-shm": [1], "tensorferry-shm-default-dispatcher": [40]})
        run += lines(SMALL_TCP, {ARTERY: [100], "ucx-tcp": [10]})
        run += lines(LARGE_SHM, {"tensorferry-shm": [100], "tensorferry-shm-default-dispatcher": [95]})
        small, large = judge(run, SMALL_SHM, ARTERY), judge(run, LARGE_SHM, OWN_LOOP)
        self.assertEqual((small.ratio, small.result, large.ratio, large.result), (0.4, "missed", 0.95, "met"))

    def test_p99_is_at_most_four_times_p50(self) -> None:
        for tail, result in ((4, "met"), (4.1, "missed")):
            self.assertEqual(judge(lines(SMALL_SHM, {"tensorferry-shm": [2]}, tail), SMALL_SHM, OWN_P50).result, result)

    def test_a_failed_peer_meets_no_target_and_is_reported(self) -> None:
        run = lines(SMALL_TCP, {"tensorferry-tcp": [1]})
        run.append({**run[0], "peer": "grpc", "failure": "exit 1"})
        self.assertEqual(judge(run, SMALL_TCP, BEST).result, "not measured")
        self.assertIn("Failed in round 1: grpc", report.markdown(run))

    def test_the_table_and_the_chart_show_the_ratio(self) -> None:
        run = lines(SMALL_TCP, {"tensorferry-tcp": [5], "a<b": [10]})
        self.assertIn("| tcp round trip, 64 B | 5 µs | a<b | 10 µs | 0.5 | ≤ 1 | met |", report.markdown(run))
        self.assertIn("2 × a<b, met", ElementTree.fromstring(report.chart(run)).itertext())


class ScheduleTest(unittest.TestCase):
    def runners(self, cell: Cell, first_round: list[Line], **options: object) -> set[str]:
        peers = dict.fromkeys(("ucx-tcp", "tensorpipe-tcp", "grpc", ARTERY, "limit-tcp"), "tcp")
        args = Namespace(**{"all": False, "peers": [], "media": ["tcp"], **options})
        return set(contestants(cell, peers, args, Results(first_round)))

    def test_later_rounds_drop_only_unnamed_peers_that_were_far_behind(self) -> None:
        run = lines(SMALL_TCP, {"ucx-tcp": [10], "tensorpipe-tcp": [15], "grpc": [16], ARTERY: [99], "limit-tcp": [1]})
        kept = {"ucx-tcp", "tensorpipe-tcp", ARTERY, "tensorferry-tcp", "tensorferry-tcp-default-dispatcher"}
        self.assertEqual(self.runners(SMALL_TCP, run), kept)
        self.assertEqual(self.runners(SMALL_TCP, run, all=True), kept | {"grpc"})
        self.assertEqual(self.runners(SMALL_TCP, []), kept | {"grpc"})

    def test_a_stream_drops_low_rates_and_needs_no_default_dispatcher(self) -> None:
        cell = Cell(STREAM, MIB, "tcp")
        run = lines(cell, {"ucx-tcp": [90], "tensorpipe-tcp": [61], "grpc": [59], ARTERY: [10]})
        self.assertEqual(self.runners(cell, run), {"ucx-tcp", "tensorpipe-tcp", "tensorferry-tcp"})

    def test_shm_alone_still_runs_artery(self) -> None:
        self.assertEqual(self.runners(SMALL_TCP, [], media=["shm"]), {ARTERY})
