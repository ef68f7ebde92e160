"""WordNet 3.0 as far as metrics need it: base forms, synsets and synonyms."""
