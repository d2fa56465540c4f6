"""Judgement: a module per family of rules, each rule with its threshold and advice."""
