const holder = document.getElementById("swagger");
// Without `validatorUrl: null`, Swagger UI would send the schema's address to a public validator.
SwaggerUIBundle({ url: holder.dataset.schema, domNode: holder, validatorUrl: null, deepLinking: true });
