"""FHIR resources in, a forecast request out."""
