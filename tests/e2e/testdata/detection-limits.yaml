# What `oddtrace score` must reach with the built-in model, by the grader's names for its figures.
boutique-a:
  at_least: {recall_at_1pct: 0.70}
  at_most: {}
trainticket-a:
  at_least: {recall_at_1pct: 0.60}
  at_most: {}
