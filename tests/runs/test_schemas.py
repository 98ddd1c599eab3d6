from app.runs.schemas import Plan


def test_a_stored_plan_keeps_its_released_keys():
    stored = {"model": "anthropic:any", "patience": 60.0, "chore": "compact"}

    plan = Plan.model_validate(stored)

    assert (plan.wait_seconds, plan.job) == (60, "compact")
    assert plan.model_dump(mode="json", exclude_defaults=True) == stored
