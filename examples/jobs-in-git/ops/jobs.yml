timezone: Europe/Berlin
defaults: {share_output: true}

x-deploy: &deploy
  steps:
    - {id: build, command: bin/build}
    - {id: go, needs: build, runs_on: {param: STAGE}, command: bin/deploy}

jobs:
  disk-space: {schedule: "@hourly", timeout: 1m, params: {MOST: 90}, command: bin/disk-space}
  deploy-test: {<<: *deploy, params: {STAGE: {default: test, choices: [test]}}}
  deploy-prod: {<<: *deploy, params: {STAGE: {default: prod, choices: [prod]}}}
