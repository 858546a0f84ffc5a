# What `oddtrace score` must reach with the built-in model, by the grader's names for its figures.
# Each limit is the figure in docs/detection.md with a margin: 0.02 of recall, 0.005 of false
# alarms, or one incident's culprit.
boutique-a:
  at_least: {recall_at_1pct: 0.85, flag_recall: 0.78, culprit_top1: 0.90}
  at_most: {flag_false_alarms: 0.0093}
trainticket-a:
  at_least: {recall_at_1pct: 0.91, flag_recall: 0.91, culprit_top1: 0.93}
  at_most: {flag_false_alarms: 0.0182}
