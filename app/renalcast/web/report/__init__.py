"""The page that `renalcast evaluate --report` writes."""
