openapi: 3.0.3
info: {title: Shop, version: "1"}
servers: [{url: "http://shop.test/v1"}]
paths:
  /orders:
    get:
      operationId: listOrders
      parameters:
        - {name: q, in: query, required: true, schema: {type: string, minLength: 1}}
        - {name: limit, in: query, schema: {type: integer, minimum: 0, exclusiveMinimum: true, maximum: 3}}
        - {name: paid, in: query, schema: {type: boolean}}
        - {name: label, in: query, schema: {type: array, minItems: 1, items: {type: string, minLength: 1}}}
        - {name: ids, in: query, explode: false, schema: {$ref: "#/components/schemas/Ids"}}
        - {name: skus, in: query, style: pipeDelimited, explode: false, schema: {$ref: "#/components/schemas/Ids"}}
        - {name: box, in: query, explode: false, schema: {$ref: "#/components/schemas/Box"}}
        - {name: fits, in: query, style: deepObject, explode: true, schema: {$ref: "#/components/schemas/Box"}}
        - {name: next, in: query, allowReserved: true, schema: {type: string, minLength: 1}}
        - name: near
          in: query
          content: {application/json: {schema: {$ref: "#/components/schemas/Address"}}}
        - {name: X-Shops, in: header, schema: {$ref: "#/components/schemas/Ids"}}
        - {name: X-Box, in: header, explode: true, schema: {$ref: "#/components/schemas/Box"}}
        - {name: currency, in: cookie, schema: {type: string, enum: [EUR, NOK]}}
        - {name: visit, in: cookie, schema: {type: integer}}
      responses: &ok {"200": {description: Done}}
    post:
      operationId: createOrder
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Order"}}}
      responses: *ok
  /orders/{id}/lines/{lines}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string, format: uuid}}
      - {name: lines, in: path, required: true, schema: {$ref: "#/components/schemas/Ids"}}
    patch:
      operationId: changeLines
      parameters: [{name: id, in: query, schema: {type: integer}}]
      requestBody:
        content: {application/merge-patch+json: {schema: {$ref: "#/components/schemas/Line"}}}
      responses: *ok
  /refunds:
    post:
      operationId: createRefund
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [reason]
              properties:
                reason: {type: string}
                amount: {type: number}
                lines: {$ref: "#/components/schemas/Ids"}
                orders: {$ref: "#/components/schemas/Ids"}
                box: {$ref: "#/components/schemas/Box"}
                address: {$ref: "#/components/schemas/Address"}
            encoding:
              orders: {style: form, explode: false}
              box: {style: deepObject, explode: true}
              address: {contentType: application/json}
      responses: *ok
  /receipts:
    post:
      operationId: uploadReceipt
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema:
              type: object
              required: [scan]
              properties:
                scan: {type: string, format: binary}
                pages: {type: array, items: {type: string, format: binary}}
                note: {type: string}
                address: {$ref: "#/components/schemas/Address"}
      responses: *ok
components:
  schemas:
    Ids: {type: array, minItems: 1, items: {type: integer}}
    Box:
      type: object
      required: [width]
      additionalProperties: false
      properties: {width: {type: integer}, open: {type: boolean}}
    Address:
      type: object
      required: [city]
      properties: {city: {type: string}, floor: {type: integer, nullable: true}}
    Record:
      type: object
      required: [id]
      properties: {id: {type: integer, readOnly: true}, note: {type: string, nullable: true, maxLength: 8}}
    Line:
      type: object
      required: [count]
      properties:
        count: {type: integer, minimum: 1}
        parts: {type: array, items: {$ref: "#/components/schemas/Line"}}
    Order:
      allOf:
        - $ref: "#/components/schemas/Record"
        - type: object
          required: [lines]
          properties:
            note: {type: string, nullable: true, minLength: 2}
            lines: {type: array, minItems: 1, items: {$ref: "#/components/schemas/Line"}}
            bill_to: {$ref: "#/components/schemas/Address"}
            ship_to:
              oneOf: [{$ref: "#/components/schemas/Address"}, {type: string, enum: [pickup]}]
            due: {type: string, format: date}
            extras: {type: object, additionalProperties: {type: number}}
