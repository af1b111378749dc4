// The inference routes name their model in the path, and have an example body for each model.
// Choosing either one here chooses the other, so that the request is one model's throughout.
const OneModel = () => {
  function choose(system, pathMethod, name) {
    if (!pathMethod[0].endsWith("/infer")) return;
    const operation = system.specSelectors.specJson().getIn(["paths", ...pathMethod]).toJS();
    const choices = (key) => operation.parameters.find((each) => each.name === key)?.schema.enum;
    const place = choices("name").indexOf(name);
    for (const key of ["name", "version"].filter(choices)) {
      system.specActions.changeParam(pathMethod, key, "path", choices(key)[place]);
    }
    return operation.requestBody.content["application/json"].examples[name];
  }

  const setActiveExamplesMember = (original, system) => (chosen) => {
    const example = choose(system, chosen.pathMethod, chosen.name);
    if (example) {
      const value = JSON.stringify(example.value, null, 2);
      system.oas3Actions.setRequestBodyValue({ value, pathMethod: chosen.pathMethod });
    }
    return original(chosen);
  };
  const changeParamByIdentity = (original, system) => (pathMethod, parameter, name, ...rest) => {
    const result = original(pathMethod, parameter, name, ...rest);
    if (name && parameter.get("name") === "name" && pathMethod[0].endsWith("/infer")) {
      const place = { contextType: "requestBody", contextName: "requestBody" };
      system.oas3Actions.setActiveExamplesMember({ name, pathMethod, ...place });
    }
    return result;
  };
  return {
    statePlugins: {
      oas3: { wrapActions: { setActiveExamplesMember } },
      spec: { wrapActions: { changeParamByIdentity } },
    },
  };
};

SwaggerUIBundle({ url: "docs.json", dom_id: "#api", validatorUrl: null, plugins: [OneModel] });
