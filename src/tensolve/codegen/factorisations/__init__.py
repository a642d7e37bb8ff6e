"""The code of a ``Factorise`` node, for both back ends."""
