// A page on file:// may not start a worker from a file, but may from a Blob.
if (location.protocol === "file:") {
  const search = URL.createObjectURL(new Blob([WORKER_SOURCE], { type: "text/javascript" }));
  window.Worker = class extends Worker {
    constructor(url, options) {
      super(/\/workers\/search\./.test(url) ? search : url, options);
    }
  };
}
