"""From a publisher's folder, as downloaded, to the tables of a cohort."""
