"""Formulas of matrices with structure, and the cheapest steps that compute them.

A formula is made of ``operators``, which know their transposes. ``identities`` gives
equal formulas, and the ``planner`` finds among those the cheapest dense ``steps``.
"""
