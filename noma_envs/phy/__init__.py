"""The physics of a link: from a plan to its members' SINRs and rates."""
