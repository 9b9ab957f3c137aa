"""Find out which hardware and setup faults a vision-language-action policy survives."""
