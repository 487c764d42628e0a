"""What a status says of releases, in words. It may be another engine's, so no key is taken for granted."""

from queen.supervisor.state.documents import Document


def release_remarks(status: Document, lanes: list[Document]) -> list[str]:
    names = sorted(
        {str(lane["release"]) for lane in lanes if lane.get("release") and not lane.get("removed")}
    )
    remarks = [f"release: {', '.join(names)}"] if names else []
    remarks += [f"! rolled back, but {advice}"] if (advice := status.get("rolled_back")) else []
    return remarks + mixed_releases(status) + _refusal(status)


def mixed_releases(status: Document) -> list[str]:
    counts = status.get("releases")
    if not isinstance(counts, dict) or len(counts) < 2:
        return []
    each = ", ".join(f"{workers} on release {name}" for name, workers in sorted(counts.items()))
    return [f"workers are on more than one release: {each}"]


def _refusal(status: Document) -> list[str]:
    refused = status.get("refused")
    if not isinstance(refused, dict):
        return []
    what = f"release {refused['release']}" if refused.get("release") else "the last deploy"
    then = (
        "the old code is gone if it was edited in place or deleted, so no new worker can start from it"
        if refused.get("old_code_gone")
        else "workers start as they did before it, until the next deploy"
    )
    return [f"! {what} was refused: {refused.get('reason')}", f"! {then}"]
