"""Right or refused: how doubtful rows are read, decided from facts about all of them."""
