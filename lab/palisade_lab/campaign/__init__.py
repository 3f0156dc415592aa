"""Strikes a fleet with seeded faults, under steady traffic and continual deployments."""

from palisade_lab.campaign.faults import KINDS
from palisade_lab.campaign.fleet import assemble
from palisade_lab.campaign.storms import Campaign

__all__ = ["KINDS", "Campaign", "assemble"]
