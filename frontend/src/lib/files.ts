/** Unlike `file.text()`, a FileReader reads the UTF-16 that Notepad and PowerShell save. */
export async function readText(file: File): Promise<string> {
  const text = await new Promise<string>((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result as string);
    reader.onerror = () => reject(reader.error);
    reader.readAsText(file);
  });
  try {
    // The replacement character stands for bytes that are not UTF-8, unless the file really has it.
    if (text.includes("\ufffd")) new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
  } catch {
    throw new Error(`${file.name} is not UTF-8 text. Save it as UTF-8, and choose it again.`);
  }
  return text;
}
