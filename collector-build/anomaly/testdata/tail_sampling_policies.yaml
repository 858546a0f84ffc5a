# The seven requirements of the "practical example" in tail_sampling's README,
# for a team that owns service-1, service-2 and service-3.
decision_wait: 100ms
num_traces: 100000
policies:
  - name: other-teams
    type: and
    and:
      and_sub_policy:
        - {name: outside, type: string_attribute, string_attribute: {key: service.name, values: &team [service-1, service-2, service-3], invert_match: true}}
        - {name: all, type: always_sample}
  - name: probes
    type: and
    and:
      and_sub_policy:
        - &in-team {name: team, type: string_attribute, string_attribute: {key: service.name, values: *team}}
        - {name: route, type: string_attribute, string_attribute: {key: http.route, values: [/live, /ready], enabled_regex_matching: true}}
        - {name: share, type: probabilistic, probabilistic: {sampling_percentage: 0.1}}
  - name: noisy
    type: and
    and:
      and_sub_policy:
        - &service-1 {name: service, type: string_attribute, string_attribute: {key: service.name, values: [service-1]}}
        - {name: route, type: string_attribute, string_attribute: {key: http.route, values: [/v1/name/.+], enabled_regex_matching: true}}
        - {name: share, type: probabilistic, probabilistic: {sampling_percentage: 1}}
  - name: service-1
    type: and
    and:
      and_sub_policy:
        - *service-1
        - {name: route, type: string_attribute, string_attribute: {key: http.route, values: [/v1/name/.+], enabled_regex_matching: true, invert_match: true}}
        - {name: share, type: probabilistic, probabilistic: {sampling_percentage: 100}}
  - name: errors
    type: and
    and:
      and_sub_policy:
        - *in-team
        - {name: status, type: status_code, status_code: {status_codes: [ERROR]}}
  - {name: forced, type: boolean_attribute, boolean_attribute: {key: app.force_sample, value: true}}
  - name: forbidden
    type: drop
    drop:
      drop_sub_policy:
        - {name: flag, type: boolean_attribute, boolean_attribute: {key: app.do_not_sample, value: true}}
