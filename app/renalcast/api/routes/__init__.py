"""One router to a module. CDS Hooks and live calibration keep theirs in their own packages."""
