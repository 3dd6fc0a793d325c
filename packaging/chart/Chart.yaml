apiVersion: v2
name: spoolway
description: Ships the logs of every pod to a store, exactly once
type: application
version: 1.0.0
