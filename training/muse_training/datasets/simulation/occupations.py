"""A tree of sectors, domains and jobs, coded like ROME, with each job's skills and wage."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from muse_jobs.numeric.arrays import Array, Doubles, Integers, Mask
from muse_training.datasets.simulation.fashions import Fashions

# By sector, then domain: the jobs in order of the schooling that they ask.
_TREE = """
A farm hand, dairy worker, vineyard manager; gardener, tree surgeon, landscape designer
B labourer, bricklayer, site manager; painter, plumber, electrician; roofer, carpenter, surveyor
C shelf stacker, cashier, store manager; sales assistant, sales representative, account manager
D kitchen porter, cook, head chef; waiter, bartender, head waiter; butcher, baker, pastry chef
E packer, machine operator, production manager; welder, maintenance fitter, mechanical engineer
F warehouse picker, forklift driver, logistics planner; courier, bus driver, lorry driver
G care assistant, nurse, midwife; pharmacy assistant, laboratory technician, pharmacist
H cleaner, caretaker, facilities manager; childminder, teaching assistant, teacher
I receptionist, secretary, office manager; payroll clerk, bookkeeper, accountant
J support technician, system administrator, network engineer; tester, web developer, data scientist
"""
_DESK_SECTORS = ("I", "J")
_DRIVING_SECTORS = ("A", "B", "F")
_SKILLS_OF = {"sector": 6, "domain": 8, "job": 16}


@dataclass(frozen=True)
class Occupations:
    """One row a job, in order of code."""

    codes: Array
    titles: Array
    domains: Integers
    sectors: Integers
    education: Integers
    log_wages: Doubles
    shares: Doubles
    """Of the market."""
    women: Doubles
    """Their share among the job's seekers. Uncorrelated with its wage."""
    desk: Mask
    driving: Mask
    skills: Integers
    """[jobs, 30] into `skill_names`: the sector's, the domain's, then the job's own."""
    skill_names: Array
    fashions: Fashions

    @classmethod
    def draw(cls, segregation: float, rng: np.random.Generator) -> Self:
        jobs = [
            (f"{line[0]}{domain + 11}{level + 1:02d}", title.strip(), level)
            for line in _TREE.strip().splitlines()
            for domain, titles in enumerate(line[2:].split(";"))
            for level, title in enumerate(titles.split(","))
        ]
        codes, titles, levels = map(np.array, zip(*jobs, strict=True))
        sector_codes = codes.astype("U1")
        desk = np.isin(sector_codes, _DESK_SECTORS)
        log_wages = np.log(12.5) + 0.22 * levels + 0.12 * desk + rng.normal(0, 0.05, len(jobs))
        shares = rng.lognormal(-0.5 * levels, 0.5)
        shares /= shares.sum()
        domains = np.unique(codes.astype("U3"), return_inverse=True)[1]
        leaning = rng.uniform(-segregation, segregation, domains.max() + 1)[domains]
        leaning -= np.polyval(np.polyfit(log_wages, leaning, 1, w=np.sqrt(shares)), log_wages)
        names = [
            f"{node}-{number + 1}"
            for code in codes
            for node, count in zip((code[:1], code[:3], code), _SKILLS_OF.values(), strict=True)
            for number in range(count)
        ]
        skill_names, skills = np.unique(names, return_inverse=True)
        return cls(
            codes=codes,
            titles=titles,
            domains=domains,
            sectors=np.unique(sector_codes, return_inverse=True)[1],
            education=2 + 2 * levels + desk,
            log_wages=log_wages,
            shares=shares,
            women=np.clip(0.5 + leaning, 0.05, 0.95),
            desk=desk,
            driving=np.isin(sector_codes, _DRIVING_SECTORS),
            skills=skills.reshape(len(jobs), -1),
            skill_names=skill_names,
            fashions=Fashions.none(len(set(sector_codes)), len(jobs)),
        )

    def __len__(self) -> int:
        return len(self.codes)

    def relatives(self, groups: Integers) -> tuple[Integers, Integers]:
        """For each job, the first row of its domain or sector and the row after the last."""
        return groups.searchsorted(groups), groups.searchsorted(groups, side="right")
