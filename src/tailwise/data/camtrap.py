"""Camtrap DP, which keeps the labels in observations.csv and the files in media.csv."""

import bisect
from collections import defaultdict
from datetime import UTC, datetime

from tailwise.core.errors import UserError
from tailwise.data.grids import Grid

_CLASS_TYPES = ("blank", "human", "vehicle")  # of the other observation types, none says what the image shows


def is_observations(grid: Grid) -> bool:
    return grid.has("observationID", "observationType", "mediaID") and not grid.has("filePath")


def join_media(observations: Grid, media: Grid) -> Grid:
    """A row for each image and observation of it. An event's count only for images that have none of their own."""
    own: dict[str, list[int]] = defaultdict(list)
    for row, media_id in enumerate(observations.column("mediaID")):
        own[media_id].append(row)
    of_events = _by_event(observations, media, own.pop("", []))
    if lost := own.keys() - set(media.column("mediaID")):
        row = min(own[media_id][0] for media_id in lost)
        raise UserError(f"{observations.where(row)} has a mediaID that {media.source} lacks.")
    pairs = [
        (image, row)
        for image, (media_id, kind) in enumerate(
            zip(media.column("mediaID"), media.column("fileMediatype"), strict=True)
        )
        if not kind.startswith(("video", "audio"))
        for row in own.get(media_id) or of_events.get(image) or [-1]  # -1 is the blank that ends each column below
    ]
    names = zip(observations.column("scientificName"), observations.column("observationType"), strict=True)
    observed = dict(zip(observations.header, observations.columns, strict=True))
    observed["scientificName"] = [kind if kind in _CLASS_TYPES else name for name, kind in names]
    padded = {heading: [*column, ""] for heading, column in observed.items() if not media.has(heading)}
    columns = [[column[image] for image, _ in pairs] for column in media.columns]
    columns += [[column[row] for _, row in pairs] for column in padded.values()]
    lines = [*observations.lines, 0]
    return Grid(observations.source, [*media.header, *padded], columns, [lines[row] for _, row in pairs])


def _by_event(observations: Grid, media: Grid, rows: list[int]) -> dict[int, list[int]]:
    """For each image, the events of its deployment that span its time."""
    if not rows:
        return {}
    taken = defaultdict(list)
    for image, (deployment, time) in enumerate(
        zip(media.column("deploymentID"), _times(media, "timestamp"), strict=True)
    ):
        taken[deployment].append((time, image))
    for images in taken.values():
        images.sort()
    found = defaultdict(list)
    starts, ends = _times(observations, "eventStart"), _times(observations, "eventEnd")
    deployments = observations.column("deploymentID")
    for row in rows:
        images = taken[deployments[row]]
        first, last = bisect.bisect(images, (starts[row], -1)), bisect.bisect(images, (ends[row], len(media)))
        for _, image in images[first:last]:
            found[image].append(row)
    return found


def _times(grid: Grid, heading: str) -> list[datetime]:
    times = []
    for row, cell in enumerate(grid.column(heading)):
        try:
            time = datetime.fromisoformat(cell.strip())
        except ValueError:
            raise UserError(
                f"{grid.where(row)} has the {heading} {cell!r}. Events are joined to images by their times, which "
                "must read like 2024-05-01T04:00:00Z."
            ) from None
        times.append(time if time.tzinfo else time.replace(tzinfo=UTC))
    return times
