from contextlib import asynccontextmanager

from tests.providers import Call, Say

ASKS = Call("notes__publish")
"""A call that waits for approval, inside `across_a_restart`."""


def is_summary(request):
    return request.instructions.startswith("You summarize")


def play(model, steps, summaries=()):
    """Takes turns from `steps`. Requests for a summary get `summaries`, and then numbered ones."""
    steps, summaries = iter(steps), iter(summaries)

    def respond(request):
        if is_summary(request):
            return next(summaries, Say(f"Summary {sum(map(is_summary, model.requests))}."))
        return next(steps)

    model.respond = respond


def turns(model):
    return [request for request in model.requests if not is_summary(request)]


async def results_of(user, model, *calls, **fields):
    """What the model is told of each call, made one a turn."""
    model.script(*calls, Say("Done."))
    run = await user.run(**fields)
    assert run["status"] == "completed", run
    return model.requests[-1].tool_results[-len(calls) :]


@asynccontextmanager
async def across_a_restart(deployment, vendor, prepare=None, config=None, **fields):
    """Runs until ASKS waits, stops the service, approves on a new one, and yields the user and the ended run."""
    vendor.add_tool("publish", lambda arguments, ctx: "Published.")
    async with deployment.running(config=config) as first:
        user = first.admin.as_user()
        await user.connect(vendor.url)
        if prepare:
            await prepare(user)
        run = await user.run(**fields)
        assert run["status"] == "awaiting_approval", run
    async with deployment.running(config=config) as second:
        user = second.admin.as_user(user.name)
        await user.approve(run["waiting_on"][0]["approval_id"])
        run = await user.settled(run)
        assert run["status"] == "completed", run
        yield user, run
