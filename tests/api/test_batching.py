import asyncio

from renalcast.api.batching import Batcher


def outcomes(work, items):
    async def submit_all():
        batcher = Batcher(work, lambda item: 0.25)
        return await asyncio.gather(*map(batcher.submit, items), return_exceptions=True)

    return asyncio.run(submit_all())


def test_waiting_items_run_in_bounded_groups_and_each_gets_its_own_result():
    groups, odd_one = [], ValueError()

    async def double(items):
        groups.append(items)
        return [odd_one if item == 2 else 2 * item for item in items]

    assert outcomes(double, range(6)) == [0, 2, odd_one, 6, 8, 10]
    assert groups == [[0, 1, 2, 3], [4, 5]]


def test_nobody_queues_behind_a_group_that_failed():
    groups, fault = [], OSError()

    async def fail(items):
        groups.append(items)
        raise fault

    assert outcomes(fail, range(6)) == [fault] * 6
    assert len(groups) == 1
