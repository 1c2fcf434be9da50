// Taking things away: figures as SVG and PNG, and tables for the clipboard, as text and as a workbook.
// A table is a list of rows, the first with the titles. Its cells are strings, numbers, or NaN for none.
const XML = '<?xml version="1.0" encoding="UTF-8"?>\n';

function download(blob, name, ending) {
  const file = `${name.replace(/[^\p{L}\p{N}.]+/gu, "_").replace(/^[_.]+|[_.]+$/g, "").slice(0, 80) || "gpuscore"}.${ending}`;
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: file });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

const svgText = (svg) => XML + new XMLSerializer().serializeToString(svg);
const saveSvg = (svg, name) => download(new Blob([svgText(svg)], { type: "image/svg+xml" }), name, "svg");

async function savePng(svg, name) {
  const image = Object.assign(new Image(), { src: `data:image/svg+xml,${encodeURIComponent(svgText(svg))}` });
  await image.decode();
  const canvas = Object.assign(document.createElement("canvas"), { width: 4 * image.width, height: 4 * image.height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  canvas.toBlob((blob) => download(blob, name, "png"));
}

// A spreadsheet would run text that starts like a formula. An apostrophe stops that.
function plainText(table) {
  const field = (cell) => {
    if (typeof cell !== "string") return Number.isNaN(cell) ? "NA" : String(cell);
    const text = /^\s*[=+\-@]/.test(cell) ? `'${cell}` : cell;
    return /["\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  return table.map((row) => `${row.map(field).join("\t")}\n`).join("");
}

const escaped = (text) => text.replace(/[&<>]/g, (letter) => `&#${letter.charCodeAt(0)};`).replace(/[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]/g, "\ufffd");

// Spreadsheets paste the HTML, in which text is marked as such: Excel reads the style, and LibreOffice sdnum.
function copy(table) {
  const field = (cell) =>
    typeof cell === "string" ? `<td style='mso-number-format:"\\@"' sdnum="1033;0;@">${escaped(cell)}</td>` : `<td>${Number.isNaN(cell) ? "" : cell}</td>`;
  const fill = (event) => {
    event.clipboardData.setData("text/plain", plainText(table));
    event.clipboardData.setData("text/html", `<table>${table.map((row) => `<tr>${row.map(field).join("")}</tr>`).join("")}</table>`);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  // Unlike navigator.clipboard, this also works on a page that is served without HTTPS.
  const done = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return done;
}

const saveTsv = (table, name) => download(new Blob([plainText(table)], { type: "text/tab-separated-values" }), name, "tsv");

function saveXlsx(table, name) {
  const field = (cell) => {
    if (typeof cell !== "string") return Number.isFinite(cell) ? `<c><v>${cell}</v></c>` : "<c/>";
    const text = escaped(cell.slice(0, 32_767)).replace(/_(?=x[\da-f]{4}_)/gi, "_x005F_");
    return `<c s="1" t="inlineStr"><is><t xml:space="preserve">${text}</t></is></c>`;
  };
  const schemas = "http://schemas.openxmlformats.org";
  const [main, related] = [`xmlns="${schemas}/spreadsheetml/2006/main"`, `${schemas}/officeDocument/2006/relationships`];
  const links = (targets) =>
    `<Relationships xmlns="${schemas}/package/2006/relationships">${Object.entries(targets)
      .map(([type, target]) => `<Relationship Id="${type}" Type="${related}/${type}" Target="${target}"/>`)
      .join("")}</Relationships>`;
  const types = Object.entries({ workbook: "sheet.main", sheet: "worksheet", styles: "styles" }).map(
    ([part, type]) => `<Override PartName="/xl/${part}.xml" ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.${type}+xml"/>`,
  );
  const parts = {
    "[Content_Types].xml": `<Types xmlns="${schemas}/package/2006/content-types"><Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>${types.join("")}</Types>`,
    "_rels/.rels": links({ officeDocument: "xl/workbook.xml" }),
    "xl/_rels/workbook.xml.rels": links({ worksheet: "sheet.xml", styles: "styles.xml" }),
    "xl/workbook.xml": `<workbook ${main} xmlns:r="${related}"><sheets><sheet name="gpuscore" sheetId="1" r:id="worksheet"/></sheets></workbook>`,
    // Format 49 is text, so that a cell stays text when it is edited too.
    "xl/styles.xml": `<styleSheet ${main}><fonts><font><sz val="11"/><name val="Calibri"/></font></fonts><fills><fill><patternFill patternType="none"/></fill></fills><borders><border/></borders><cellStyleXfs><xf/></cellStyleXfs><cellXfs><xf/><xf numFmtId="49" applyNumberFormat="1"/></cellXfs><cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>`,
    "xl/sheet.xml": `<worksheet ${main}><sheetData>${table.map((row) => `<row>${row.map(field).join("")}</row>`).join("")}</sheetData></worksheet>`,
  };
  download(zipped(parts), name, "xlsx");
}

// A ZIP archive without compression. Each field is a value and its width in bytes.
function zipped(parts) {
  const steps = Int32Array.from(range(256), (byte) => range(8).reduce((crc) => (crc & 1 ? 0xedb88320 ^ (crc >>> 1) : crc >>> 1), byte));
  const fields = (...pairs) => Uint8Array.from(pairs.flatMap(([value, width]) => range(width).map((i) => (i < 4 ? value >>> (8 * i) : 0))));
  const [files, directory, size] = [[], [], (pieces) => sum(pieces.map((piece) => piece.length))];
  for (const [path, text] of Object.entries(parts)) {
    const [name, bytes] = [path, XML + text].map((each) => new TextEncoder().encode(each));
    const crc = ~bytes.reduce((crc, byte) => steps[(crc ^ byte) & 255] ^ (crc >>> 8), -1);
    const about = [[20, 2], [0, 6], [33, 2], [crc, 4], [bytes.length, 4], [bytes.length, 4], [name.length, 2], [0, 2]];
    directory.push(fields([0x02014b50, 4], [20, 2], ...about, [0, 10], [size(files), 4]), name);
    files.push(fields([0x04034b50, 4], ...about), name, bytes);
  }
  const count = [directory.length / 2, 2];
  const end = fields([0x06054b50, 4], [0, 4], count, count, [size(directory), 4], [size(files), 4], [0, 2]);
  return new Blob([...files, ...directory, end], { type: "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet" });
}
