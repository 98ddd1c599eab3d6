from app.core.backoff import backoff


def test_pauses_grow_up_to_the_cap():
    assert [backoff(retry, first=1, cap=30) for retry in (0, 1, 4, 5, 10**6)] == [1, 2, 16, 30, 30]
    assert backoff(2, first=10, growth=1.5) == 22.5


def test_jitter_below_one_still_spreads_pauses_at_the_cap():
    pauses = {backoff(50, first=1, cap=300, jitter=(0.75, 1)) for _ in range(50)}

    assert len(pauses) > 1
    assert all(225 <= pause <= 300 for pause in pauses)


def test_only_a_servers_own_pause_passes_the_cap():
    assert backoff(50, first=1, cap=30, jitter=(1.5, 2)) == 30
    assert backoff(0, first=1, cap=30, at_least=45) == 45
