# Both are in no namespace, so that no namespace's users can write them.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: budgets.nettb.github.io
  labels:
    app.kubernetes.io/name: nettb
spec:
  group: nettb.github.io
  scope: Cluster
  names: {kind: Budget, plural: budgets}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Used, type: integer, jsonPath: .spec.used}
        - {name: Reporter, type: string, jsonPath: .spec.reporter}
      schema:
        openAPIV3Schema:
          description: A namespace's total in one direction. Only nettb-agent writes it.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                reporter: {type: string, description: The node that keeps this up to date.}
                used: {type: integer, minimum: 0, description: The bytes or packets that all nodes have used of the quota.}
                parts:
                  description: All its BudgetParts at one moment.
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: budgetparts.nettb.github.io
  labels:
    app.kubernetes.io/name: nettb
spec:
  group: nettb.github.io
  scope: Cluster
  names: {kind: BudgetPart, plural: budgetparts}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Busy-Pods, type: integer, jsonPath: .spec.pods}
        - {name: Rate-PPM, type: integer, jsonPath: .spec.rate}
        - {name: Used, type: integer, jsonPath: .spec.used}
        - {name: Written, type: date, jsonPath: .spec.written}
      schema:
        openAPIV3Schema:
          description: One node's part of a Budget. Only nettb-agent writes it.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [node]
              properties:
                node: {type: string}
                pods: {type: integer, minimum: 0, description: How many pods send about as much as the node's fastest.}
                held: {type: boolean, description: Whether they would send more.}
                wants: {type: integer, minimum: 0, description: The millionths of the rate that would do for pods that are not held.}
                rate: {type: integer, minimum: 0, description: The millionths of the rate that the node claims.}
                quota: {type: integer, minimum: 0, description: The bytes or packets of the quota that it claims in each window.}
                used: {type: integer, minimum: 0, description: What it has used of the quota.}
                resets: {type: string, format: date-time, description: When the window of that count ends.}
                period: {type: string, description: The period of that count.}
                sending: {type: boolean, description: Whether it has lately used some of the quota.}
                retired: {type: boolean, description: Whether it has no pods of the namespace any more.}
                written: {type: string, format: date-time}
