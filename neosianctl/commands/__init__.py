"""The verbs of neosianctl. A module is imported only when one of its verbs runs."""
