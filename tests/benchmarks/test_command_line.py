import benchmarks.__main__
from benchmarks.results import RESULTS


def test_every_result_comes_from_a_benchmark_that_can_be_named():
    assert {path.stem for path in RESULTS.glob("*.json")} <= benchmarks.__main__.PROTOCOLS.keys()
