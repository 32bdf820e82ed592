# An agent that reads one repository and labels its issues, with a token that it never holds:
#   weir run --policy issue-triage.yaml --secret github=env:GITHUB_TOKEN -- COMMAND
allow:
  - host: api.github.com:443
    methods: [GET]
    paths: [/repos/example/app, /repos/example/app/**]
  - host: api.github.com:443
    methods: [POST]
    paths: [/repos/example/app/issues/*/labels, /repos/example/app/issues/*/comments]
  # A clone is these two requests. A push would need git-receive-pack.
  - host: github.com:443
    methods: [GET]
    paths: [/example/app.git/info/refs]
    query: {service: git-upload-pack}
  - host: github.com:443
    methods: [POST]
    paths: [/example/app.git/git-upload-pack]
deny:
  - host: api.github.com
    paths: [/repos/*/*/keys/**, /repos/*/*/hooks/**]
intercept:
  - host: api.github.com:443
    inject: {Authorization: "Bearer ${secret:github}"}
tests:
  allow:
    - https://api.github.com/repos/example/app/issues?state=open
    - POST https://api.github.com/repos/example/app/issues/7/labels
    - https://github.com/example/app.git/info/refs?service=git-upload-pack
  deny:
    - https://github.com/example/app.git/info/refs?service=git-receive-pack
    - POST https://github.com/example/app.git/git-receive-pack
    - POST https://api.github.com/gists
    - https://api.github.com/repos/example/app/hooks
    - https://api.github.com/repos/example/app/../other
