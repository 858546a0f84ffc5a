rules:
  - {name: forbidden, ratio: 0, when: 'span.attributes["app.do_not_sample"] == true'}
  - {name: forced, ratio: 1, when: 'span.attributes["app.force_sample"] == true'}
  - {name: errors, ratio: 1, when: 'span.status.code == STATUS_CODE_ERROR'}
  - name: noisy
    ratio: 0.01
    when: 'resource.attributes["service.name"] == "service-1" and IsMatch(span.attributes["http.route"], "/v1/name/.+")'
  - {name: service-1, ratio: 1, when: 'resource.attributes["service.name"] == "service-1"'}
  - name: probes
    ratio: 0.001
    when: 'IsMatch(resource.attributes["service.name"], "^service-[123]$") and IsMatch(span.attributes["http.route"], "/live|/ready")'
  - {name: team, ratio: 0, when: 'IsMatch(resource.attributes["service.name"], "^service-[123]$")'}
  - {name: other-teams, ratio: 1, when: 'true'}
