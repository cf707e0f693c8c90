# A job that runs in Pinfold's CI image. Add it to .gitlab-ci.yml, set the masked variable
# ANTHROPIC_API_KEY, and name your own image:
#   pinfold image ci --tag registry.example.com/pinfold-ci
#   docker push registry.example.com/pinfold-ci
fix:
  image: registry.example.com/pinfold-ci
  when: manual
  timeout: 30 minutes
  script:
    # The remote's URL holds the job's token, and commands can read it.
    - git remote set-url origin "$CI_PROJECT_URL"
    - pinfold --ci --sandbox host --max-cost 5 -p "Run the tests and fix what fails." </dev/null
    # Every line here has the key, so none but Pinfold touches what commands have written.
    - pinfold exec --ci --sandbox host -- sh -c 'git add --all && git diff --cached > fix.patch' </dev/null
  artifacts:
    paths: [fix.patch]
