#!/usr/bin/python3
"""Usage: mutate.py OUTPUT LIST SOURCE...

Joins the sources into one C file in which the variable MUTANT, when the program starts, can spoil
any one test: make it always true, always false, or off by one. The tests are found by their syntax,
so one that is added to a source is spoilt too. LIST gets a line of JSON for each mutant.
"""

import json
import re
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
OFF_BY_ONE = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}

# A mutant may loop for ever, so the steps of each case are counted.
PRELUDE = """
#include <stdlib.h>

#include "tests/exhaustive/exhaustive.h"

static int mutant = -1;

__attribute__((constructor)) static void choose_mutant(void)
{
    mutant = getenv("MUTANT") ? atoi(getenv("MUTANT")) : -1;
}

static bool forced(int first, bool value)
{
    static uint64_t last_case, steps;

    steps = cases == last_case ? steps + 1 : 0;
    last_case = cases;
    expect(steps < 1000000);
    return mutant == first || (value && mutant != first + 1);
}
"""

# Where a test starts. Each group is the name of a method of Mutator.
STARTS = re.compile(r"""
      \b(?:if|while)\ \( (?P<condition>)
    | \bfor\ \([^;]*;\ (?P<loop>)
    | (?:\breturn|=)\ (?=[^;(]*\ \?\ ) (?P<choice>)
    | \breturn\ (?=[^;]*(?:&&|\|\||\ [!=<>]=\ )) (?P<result>)
    | (?=\bMIN\() (?P<minimum>)
    | (?=\ &\ \([\w>-]+\ -\ 1\)\]) (?P<mask>)
""", re.VERBOSE)


def outside_brackets(text, pattern):
    """The first match that is in no bracket of `text`, or None."""
    depth = 0
    for at, character in enumerate(text):
        if depth == 0 and (match := re.compile(pattern).match(text, at)):
            return match
        depth += (character in "([") - (character in ")]")
    return None


class Mutator:
    """A method takes the text from a test on, and returns the test's length and its new text."""

    def __init__(self, everything):
        self.everything = everything
        self.mutants = []
        self.place = {}

    def add(self, test, *changes):
        first = len(self.mutants)
        self.mutants += [self.place | {"test": " ".join(test.split()), "change": change}
                         for change in changes]
        return first

    def each_operand(self, text):
        if match := outside_brackets(text, r"\s*(&&|\|\|)\s*"):
            return (self.each_operand(text[:match.start()]) + match[0] +
                    self.each_operand(text[match.end():]))
        value = text
        if match := outside_brackets(text, r" ([<>]=?) "):
            other = OFF_BY_ONE[match[1]]
            changed = f"{text[:match.start()]} {other} {text[match.end():]}"
            value = f"mutant == {self.add(text, f'with {other}')} ? {changed} : {text}"
        return f"forced({self.add(text, 'always true', 'always false')}, {value})"

    def up_to(self, end, text):
        length = outside_brackets(text, end).start()
        return length, self.each_operand(text[:length])

    def condition(self, text):
        return self.up_to(r"\)", text)

    def loop(self, text):
        return self.up_to(";", text)

    result = loop

    def choice(self, text):
        return self.up_to(r" \? ", text)

    def minimum(self, text):
        inside = text.removeprefix("MIN(")
        inside = inside[:outside_brackets(inside, r"\)").start()]
        comma = outside_brackets(inside, ", ")
        whole, left, right = f"MIN({inside})", inside[:comma.start()], inside[comma.end():]
        first = self.add(whole, "always the first", "always the second")
        chosen = f"mutant == {first} ? {left} : mutant == {first + 1} ? {right}"
        return len(whole), f"({chosen} : {whole})"

    def mask(self, text):
        mask = text[:text.index("]")]
        return len(mask), f" & (mutant == {self.add(mask, 'left out')} ? ~0U : {mask[3:]})"

    def source(self, path):
        name = str(path.resolve().relative_to(CHECKOUT))
        text = re.sub(r'/\*.*?\*/|#pragma once|#include "base/checked.h"',
                      lambda match: "\n" * match[0].count("\n"), path.read_text(), flags=re.DOTALL)
        output, done = f'#line 1 "{name}"\n', 0
        while match := STARTS.search(text, done):
            function = re.findall(r"^\w.*?(\w+)\(", text[:match.end()], re.MULTILINE)[-1]
            self.place = {"file": name, "function": function}
            is_unused = path.suffix == ".h" and self.everything.count(f"{function}(") == 1
            rest = text[match.end():]
            length, mutated = (0, "") if is_unused else getattr(self, match.lastgroup)(rest)
            output += text[done:match.end()] + mutated
            done = match.end() + length
        return output + text[done:]


def main(output, listing, *sources):
    mutator = Mutator("".join(Path(path).read_text() for path in sources))
    Path(output).write_text(PRELUDE + "".join(mutator.source(Path(path)) for path in sources))
    Path(listing).write_text("".join(json.dumps(mutant) + "\n" for mutant in mutator.mutants))


if __name__ == "__main__":
    main(*sys.argv[1:])
