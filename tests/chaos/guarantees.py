"""What must be true afterwards, checked against the vendor's and the model's own logs."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from tests.chaos.faults import Faults
from tests.chaos.host import Host
from tests.chaos.upstreams import Upstreams

_OUTAGES = ("the database refuses writes", "the database does not answer")


@dataclass
class ChaosResults:
    upstreams: Upstreams
    host: Host
    faults: Faults
    runs: list
    calls: list
    events: dict
    """By key: each stream that the host followed, read again in one piece."""
    record_ids: list
    """From the table itself."""
    total: dict
    ledger: list
    verdict: dict
    log_lines: list

    def __post_init__(self):
        self.writes = _by_key(call for call in self.calls if call["tool"] != "notes.read_note")
        self.arrived = Counter(
            call.arguments["key"] for call in self.upstreams.vendor.calls if call.name != "read_note"
        )

    def writes_that_are(self, *statuses):
        return {key for key, call in self.writes.items() if call["status"] in statuses}

    def check(self):
        self._every_accepted_run_ends()
        self._no_write_arrives_twice_or_without_approval()
        self._each_call_cut_short_is_unknown()
        self._every_model_request_has_a_record()
        self._the_feed_yields_each_record_once()
        self._streams_have_no_gaps()
        self._the_ledger_verifies_and_has_every_call()
        self._only_a_death_repeats_a_refresh()
        assert self.faults.pooled
        errors = [line for line in self.log_lines if '"level": "error"' in line or "Traceback" in line]
        assert [line for line in errors if not any(outage in line for outage in _OUTAGES)] == []
        assert [outage for outage in _OUTAGES if not any(outage in line for line in errors)] == []

    def _every_accepted_run_ends(self):
        statuses = {key: run["status"] for key, run in _by_key(self.runs).items()}
        assert statuses == dict.fromkeys(self.host.runs, "completed")
        assert [call for call in self.calls if not call["finished_at"]] == []

    def _no_write_arrives_twice_or_without_approval(self):
        allowed = self.upstreams.approved | self.host.pins
        assert {key: count for key, count in self.arrived.items() if count > 1} == {}
        assert self.upstreams.unapproved_writes == []
        assert self.writes_that_are("denied") == self.host.denied
        assert {key: self.writes[key]["error"] for key in self.writes_that_are("failed")} == {}
        assert self.writes_that_are("succeeded", "unknown") == allowed
        assert self.writes_that_are("succeeded") <= set(self.arrived) <= allowed

    def _each_call_cut_short_is_unknown(self):
        faults, runs = self.faults, _by_key(self.runs)
        assert faults.killed & set(runs)
        assert faults.killed & self.host.pins
        assert faults.killed <= self.writes_that_are("unknown")
        assert faults.spared | faults.frozen <= self.writes_that_are("succeeded")
        for key in self.writes_that_are("unknown") & set(runs):
            assert "may have run" in runs[key]["output"], key

    def _only_a_death_repeats_a_refresh(self):
        """A process that dies takes its new token with it. No outage may lose one."""
        assert self.upstreams.vendor.auth.refreshes
        first_sent = {}
        for number, form in enumerate(self.upstreams.vendor.auth.token_requests):
            first = first_sent.setdefault(form["refresh_token"], number) if "refresh_token" in form else number
            assert first == number or any(first < end and number >= start for start, end in self.faults.deaths)

    def _every_model_request_has_a_record(self):
        """A record comes first, so one that was cut short may have no request."""
        asked = Counter(request.messages[0].text for request in self.upstreams.model.requests)
        records = [record for record in self.host.billed if record["kind"] == "model"]
        metered = Counter(record["metadata"]["key"] for record in records)
        completed = Counter(record["metadata"]["key"] for record in records if record["outcome"] == "completed")
        estimated = {record["metadata"]["key"] for record in records if record["estimated"]}
        for key in self.host.runs:
            assert 3 <= completed[key] <= asked[key] <= metered[key], key
        assert set() < self.faults.killed_in_a_turn <= estimated

    def _the_feed_yields_each_record_once(self):
        billed = self.host.billed
        assert sorted(record["id"] for record in billed) == sorted(self.record_ids)
        for amount in ("model_requests", "tool_calls", "input_tokens", "output_tokens"):
            assert sum(record[amount] for record in billed) == self.total[amount], amount
        for_calls = Counter(record["call_id"] for record in billed)
        assert {for_calls[self.writes[key]["id"]] for key in self.arrived} == {1}

    def _streams_have_no_gaps(self):
        for key, seen in self.host.streams.items():
            assert [event["step"] for event in seen] == list(range(1, len(seen) + 1)), key
            assert seen == self.events[key], key

    def _the_ledger_verifies_and_has_every_call(self):
        assert (self.verdict["intact"], self.verdict["entries"]) == (True, len(self.ledger))
        intents, outcomes = Counter(), defaultdict(list)
        for entry in sorted(self.ledger, key=lambda entry: entry["step"]):
            if entry["kind"] == "call.intent":
                intents[entry["payload"]["facts"]["call_id"]] += 1
            elif entry["kind"] in ("call.outcome", "call.denied"):
                outcomes[entry["payload"]["facts"]["call_id"]].append(entry["payload"]["facts"]["status"])
        assert {id: statuses[-1] for id, statuses in outcomes.items()} == {c["id"]: c["status"] for c in self.calls}
        assert [key for key in self.arrived if not intents[self.writes[key]["id"]]] == []
        assert {tuple(outcomes[self.writes[key]["id"]]) for key in self.faults.frozen} == {("unknown", "succeeded")}

    def __str__(self):
        faults, statuses = self.faults, Counter(call["status"] for call in self.writes.values())
        refreshes = [form["refresh_token"] for form in self.upstreams.vendor.auth.refreshes]
        return (
            f"Runs: {dict(Counter(run['status'] for run in self.runs))}. Writes: {dict(statuses)}, of which "
            f"{len(self.arrived)} arrived, {sum(count > 1 for count in self.arrived.values())} more than once.\n"
            f"In flight at a fault: {len(faults.killed)} writes and "
            f"{len(faults.killed_in_a_turn)} turns whose sender was killed, {len(faults.frozen)} writes whose sender "
            f"froze, {len(faults.spared)} others. The senders of {len(faults.pooled)} used PgBouncer.\n"
            f"{len(self.host.streams)} runs were followed by stream. {len(refreshes)} refreshes, "
            f"{len(refreshes) - len(set(refreshes))} repeated, {self.host.consents} consents.\n"
            f"{len(self.upstreams.model.requests)} model requests, {self.total['model_requests']} metered. "
            f"{len(self.ledger)} ledger entries. {len(self.log_lines)} log lines."
        )


def _by_key(things):
    things = list(things)
    found = {thing["metadata"]["key"]: thing for thing in things}
    assert len(found) == len(things), "One request made two."
    return found
