"""The regression gate, which tests whether a candidate's samples are worse than the baseline's."""
