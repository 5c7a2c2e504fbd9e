from contextlib import closing

from isoface.utils.thread_pool import submit_in_order


def test_threads_do_not_change_the_output_of_identify(isoface, image_dir):
    assert isoface("enroll", "Eileen", image_dir / "eileen.png").status == 0
    expected = isoface("identify", image_dir, image_dir, "--json")
    actual = isoface("identify", image_dir, image_dir, "--json", "--threads", 3)
    assert [face["name"] for m in expected.messages for face in m["faces"]].count("Eileen") == 4
    assert "2 of 10 images could not be read" in expected.err
    assert actual == expected


def test_submission_is_bounded_and_stops_with_the_consumer():
    calls = []
    with closing(submit_in_order(calls.append, range(1000), worker_count=2)) as futures:
        next(futures).result()
    assert 1 <= len(calls) <= 5
