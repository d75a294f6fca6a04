"""Files written by `paddle.save`, and what each holds."""

from oracle.scenarios import SETUPS, describe, train_two_steps


def states(paddle):
    for stem, setup in SETUPS.items():
        run = train_two_steps(paddle, setup)
        yield f"{stem}.pdparams", run.model.state_dict()
        yield f"{stem}.pdopt", run.optimizer.state_dict()
    yield "scaler.pdscaler", paddle.amp.GradScaler().state_dict()
    yield "nested.pdckpt", {"epoch": 3, "model": run.model.state_dict()}


def rows(paddle, folder):
    for file, state in states(paddle):
        paddle.save(state, str(folder / file))
        yield {"file": file, "content": describe(paddle, state)}
