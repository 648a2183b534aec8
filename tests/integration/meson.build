executable('describe-api', 'describe_api.c', dependencies: api_dep)
