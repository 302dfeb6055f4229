"""The only use of Pyro's private names. pyproject.toml pins the Pyro that they are tested with."""

from typing import Any

from pyro.poutine.messenger import Messenger  # noqa: TID251

Site = dict[str, Any]  # Pyro's message: "name", "fn", "value", "is_observed", "infer" and "stop".


class SiteHandler(Messenger):
    """A Pyro effect handler for sample sites."""

    def before_sample(self, site: Site) -> None:
        """Change a site before the handlers outside this one see it, and before it has a value."""

    def after_sample(self, site: Site) -> None:
        """Read a site once it has its value."""

    def _pyro_sample(self, site: Site) -> None:
        self.before_sample(site)

    def _pyro_post_sample(self, site: Site) -> None:
        self.after_sample(site)


def is_deterministic(site: Site) -> bool:
    """Whether a site comes from `pyro.deterministic`."""
    return bool(site["infer"].get("_deterministic"))


def enumeration_axis(site: Site) -> int | None:
    """The axis along which Pyro has enumerated a site, counted from the right; None if none."""
    return site["infer"].get("_enumerate_dim")
