plugin_sources = files(
  'classifier.c',
  'compound_filter.c',
  'range_filter.c',
  'registry.c',
  'static_actions.c',
  'static_filters.c',
)
