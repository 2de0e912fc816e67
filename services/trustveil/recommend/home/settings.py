"""When a peer fits its home model again."""

from pydantic import Field

from trustveil.common.validation import Validated


class HomeSettings(Validated):
    """The `[home]` section."""

    batch_users: int = Field(
        10,
        ge=2,
        description="The home model is fitted again once this many users have new ratings or "
        "events. A user's own new event changes their own list at once.",
    )
    batch_minutes: float = Field(
        60, gt=0, description="A smaller batch enters the home model after waiting this long."
    )
