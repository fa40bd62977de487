"""Seeded optimisers that spend a budget of evaluations and never evaluate a point twice."""

from ctensemble.search.bat import bat
from ctensemble.search.budget import Search, middle, minimise, random_search
from ctensemble.search.shark import shark
from ctensemble.search.space import Choice, Integer, Real, Space

__all__ = ["Choice", "Integer", "Real", "Search", "Space", "bat", "middle", "minimise", "random_search", "shark"]
