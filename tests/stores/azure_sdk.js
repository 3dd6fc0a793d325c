// node azure_sdk.js ENDPOINT ACCOUNT KEY create|list
// Makes the container `logs` and prints a signature for it, or prints its blobs as JSON.
const azure = require("@azure/storage-blob");

/** @param {string[]} args */
async function main([endpoint, account, key, verb]) {
  const credential = new azure.StorageSharedKeyCredential(account, key);
  const container = new azure.ContainerClient(`${endpoint}/logs`, credential);
  if (verb === "create") {
    await container.create();
    const permissions = azure.ContainerSASPermissions.parse("rcw");
    const url = await container.generateSasUrl({ permissions, expiresOn: new Date(Date.now() + 3600e3) });
    return new URL(url).search;
  }
  const blobs = [];
  for await (const { name } of container.listBlobsFlat()) {
    blobs.push([name, (await container.getBlobClient(name).downloadToBuffer()).toString()]);
  }
  return JSON.stringify(blobs);
}

main(process.argv.slice(2)).then(console.log);
