plugin_sources = files(
  'calendar.c',
  'classifier.c',
  'compound_action.c',
  'ipso_filter.c',
  'offset_filter.c',
  'time_filter.c',
  'compound_filter.c',
  'range_filter.c',
  'registry.c',
  'static_actions.c',
  'static_filters.c',
)
