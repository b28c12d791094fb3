"""Every name that a finding can have."""

from typing import Any

from reference_pages.markdown import described, section, sentence
from torchwheel.findings.rules import RULES


def sections() -> dict[str, str]:
    groups = {"audit": RULES, **described("rules")}
    return {
        group: "\n\n".join(_entry(name, rules[name]) for name in sorted(rules))
        for group, rules in groups.items()
    }


def _entry(name: str, rule: dict[str, Any]) -> str:
    facts = [f"**Severity:** {rule.get('severity', 'error')}."]
    if systems := rule.get("only-on"):
        facts.append(f"**Only on:** {' and '.join(systems)}.")
    facts.append(f"**Fix:** {sentence(rule['fix'])}")
    facts += [f"**On {system}:** {sentence(it)}" for system, it in rule.get("fix-on", {}).items()]
    return section(f"`{name}`", rule["finds"], "\n".join(f"- {fact}" for fact in facts))
