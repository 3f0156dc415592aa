test('vici', executable('test_vici', 'test_vici.c', dependencies: [agent_dep, cmocka_dep]))
